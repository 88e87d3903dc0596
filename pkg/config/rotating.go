package config

// SecretFile is the file that a secret has come from. It is empty if the secret was given as a value.
type SecretFile string

// Reader returns a function that gives the secret as the file has it then, so that it can be changed without a restart.
// While the file cannot be read, the function gives the fallback. Reader returns nil if there is no file.
func (f SecretFile) Reader(fallback string) func() string {
	if f == "" {
		return nil
	}
	return func() string {
		secret, err := readSecretFile("a secret", string(f))
		if err != nil {
			return fallback
		}
		return secret
	}
}
