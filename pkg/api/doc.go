// Package api declares what a gateway and its clients exchange: each tool's arguments, the results, and the headers
// of the local socket. The JSON names are a contract with users, which docs/tools.md describes.
//
// A tool's arguments are one struct, from which the gateway derives the schema and the decoding:
//
//   - json gives the argument's name. The argument is required unless the tag has omitempty.
//   - jsonschema gives the description that a model reads. Every client pays tokens for it, so keep it short.
//   - enum lists the values that the schema offers, separated by commas.
//   - listed:"false" keeps a rarely used argument out of the schema. It is accepted all the same.
//
// Counts and times are float64 because models write any JSON number for them. A pointer tells zero from absent.
package api
