"""Results to terminal, JSON, JUnit, HTML and history."""
