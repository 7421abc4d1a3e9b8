"""Force sensors. A vendor's module decodes its bytes and knows its start-up, and no more."""
