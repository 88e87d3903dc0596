restore: true
blobs: { url: "s3://shim", existingSecret: bucket }
