"""The patch network, which is the papers' network for patches and their classifier."""
