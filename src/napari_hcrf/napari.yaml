name: napari-hcrf
display_name: HCRF gastric cancer
