"""The same arithmetic for other people's shaders."""
