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
