package temporary

// Resume lets a test go on after RemoveAll.
func Resume() { exiting = false }
