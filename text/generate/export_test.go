package generate

// Len returns the number of tokens in the cache.
func (c *Conversation) Len() int {
	if c.state == nil {
		return 0
	}
	return len(c.state.tokens)
}
