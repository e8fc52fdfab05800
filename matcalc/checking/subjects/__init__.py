"""The functions under test. `Subject` is their one interface, with a file for each sort."""
