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
      python_name: napari_hcrf.gui.reader:get_reader
    - id: napari-hcrf.sample
      title: Open the synthetic slide
      python_name: napari_hcrf.gui.sample:synthetic_sample
  widgets:
    - command: napari-hcrf.classify
      display_name: Classify
  readers:
    - command: napari-hcrf.read
      accepts_directories: true
      filename_patterns:
        [
          "*.svs", "*.ndpi", "*.mrxs", "*.scn", "*.bif", "*.vms", "*.vmu", "*.svslide", "*.dcm", "*.czi",
          "*.tif", "*.tiff", "*.btf", "*.tf2", "*.tf8", "*.zarr", "*.png", "*.jpg", "*.jpeg", "*.bmp",
        ]
  sample_data:
    - command: napari-hcrf.sample
      key: synthetic
      display_name: Synthetic H&E slide
  menus:
    napari/layers/classify:
      - command: napari-hcrf.classify
