"""`covlint repair`: write a repaired object for each named binary."""
