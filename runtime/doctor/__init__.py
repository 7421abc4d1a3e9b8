"""`livecbct doctor`: checks that change nothing, each with its fix."""
