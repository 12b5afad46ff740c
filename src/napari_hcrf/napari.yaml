name: napari-hcrf
display_name: HCRF gastric cancer
categories: [Annotation, IO, Segmentation]
contributions:
  commands:
    - id: napari-hcrf.classify
      title: Classify a gastric H&E slide
      python_name: napari_hcrf.gui.dock:Classify
    - id: napari-hcrf.read
      title: Open a slide
      python_name: napari_hcrf.gui.opening:get_reader
    - id: napari-hcrf.sample
      title: Open the synthetic slide
      python_name: napari_hcrf.gui.sample:synthetic_sample
    - id: napari-hcrf.write_layer
      title: Save a result
      python_name: napari_hcrf.gui.writers:write_layer
    - id: napari-hcrf.write_slide
      title: Save a slide with its overlay
      python_name: napari_hcrf.gui.writers:write_slide
  widgets:
    - command: napari-hcrf.classify
      display_name: Classify
  readers:
    - command: napari-hcrf.read
      accepts_directories: true
      filename_patterns:
        [
          "*.svs", "*.ndpi", "*.mrxs", "*.scn", "*.bif", "*.vms", "*.vmu", "*.svslide", "*.dcm", "*.czi",
          "*.tif", "*.tiff", "*.qptiff", "*.btf", "*.tf2", "*.tf8", "*.zarr",
          "*.png", "*.jpg", "*.jpeg", "*.jpe", "*.jfif", "*.jp2", "*.j2k", "*.webp", "*.bmp",
        ]
  writers:
    - command: napari-hcrf.write_layer
      display_name: whole-slide result
      layer_types: [labels]
      filename_extensions: [.ome.tif, .tif, .tiff, .png, .ome.zarr, .zarr, .geojson, .xml, .html, .csv]
    - command: napari-hcrf.write_slide
      display_name: slide with overlay
      layer_types: [image+, labels+, "shapes*"]
      filename_extensions: [.png, .jpg, .jpeg, .ome.tif, .html, .geojson]
  sample_data:
    - command: napari-hcrf.sample
      key: synthetic
      display_name: Synthetic H&E slide
  menus:
    napari/layers/classify:
      - command: napari-hcrf.classify
