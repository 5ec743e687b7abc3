package catalog

// LoginSecrets returns the values of the secrets that providers' logins name.
func (c *Catalog) LoginSecrets(state *State) (map[string]string, error) {
	secrets := map[string]string{}
	for _, item := range state.resources {
		if name := item.GetResource().GetIdentityProvider().GetLogin().GetClientSecret(); name != "" {
			value, err := c.vault.Open(state.secrets[name])
			if err != nil {
				return nil, err
			}
			secrets[name] = string(value)
		}
	}
	return secrets, nil
}

// signsIn reports whether browsers have a reason to sign in at a gateway. Only then
// do its replicas get the secrets of logins.
func (s *State) signsIn(gateway string) bool {
	for _, item := range s.resources {
		r := item.GetResource()
		if (r.GetClient() != nil || r.GetMcpServer().GetCredential().GetPersonal() != nil) && gatewayOf(r) == gateway {
			return true
		}
	}
	return false
}
