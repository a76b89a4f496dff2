load_from:
  - python_module:
      module_name: urban_assets.definitions
      location_name: urban_assets
