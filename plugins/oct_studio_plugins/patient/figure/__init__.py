"""What the page and the PDF both show: the headline, the charts and the tiles. Only `sheets` needs matplotlib."""
