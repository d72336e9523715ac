"""Why a line has its count. `covlint why` and the HTML report share these explanations."""
