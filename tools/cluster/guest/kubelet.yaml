apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
cgroupDriver: cgroupfs
clusterDNS: [10.77.0.1]
clusterDomain: cluster.local
# Only the test's own network namespace can reach the guest.
authentication: { anonymous: { enabled: true }, webhook: { enabled: false } }
authorization: { mode: AlwaysAllow }
# The default is a minute. The sooner the kubelet sees a full volume, the stricter the test of the disk limit is.
volumeStatsAggPeriod: 15s
