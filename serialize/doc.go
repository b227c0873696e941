// Package serialize reads and writes the files that Trivet shares with other programs: arrays as .npy, .npz,
// safetensors and TVM's tensor and parameter files; and TVM's device modules, as streams or beside their sidecars.
//
// Every reader takes its input as untrusted, and checks each length against the bytes that are there before it
// allocates. A save that fails leaves the old file whole.
package serialize
