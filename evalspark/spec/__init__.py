"""Settings, declarations and errors. Imports nothing from the rest of the package."""
