"""The U-Net, which is the papers' pixel network."""
