"""The HTML format of `covlint report`: one offline page with every source."""
