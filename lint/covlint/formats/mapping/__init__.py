"""The coverage mapping: translation units, function records and their regions."""
