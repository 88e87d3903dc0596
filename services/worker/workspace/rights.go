package workspace

// MayUse fails unless the workspace can be handed to the job: it has to be whole, and the caller needs a right to all the
// repositories and submodules that are checked out here. It does no I/O.
func (w *Workspace) MayUse(j Job) error {
	for _, c := range w.checkouts {
		if err := j.Remotes.MayUse(c.Checkout); err != nil {
			return err
		}
	}
	return w.CheckWhole()
}
