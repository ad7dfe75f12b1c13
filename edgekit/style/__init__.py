"""Style codes: 48 bytes for the look of a picture. Making them, searching them and mapping them."""
