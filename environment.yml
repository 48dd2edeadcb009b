# conda env create -f environment.yml, in the checkout
name: gmdbook
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.11
  - anywidget>=0.9
  - contourpy>=1.2
  - h5netcdf>=1.3
  - h5py>=3.10
  - imagecodecs>=2024.9.22
  - ipywidgets>=8.1
  - joblib>=1.4
  - jupyterlab>=4.2
  - lazy-loader>=0.4
  - llvmlite>=0.44
  - matplotlib-base>=3.9
  - nbconvert>=7.16
  - numba>=0.61
  - numpy>=2.0
  - pandas>=2.2
  - pillow>=11.0
  - pooch>=1.8
  - scikit-learn>=1.6
  - scipy>=1.13
  - threadpoolctl>=3.5
  - tifffile>=2024.9.20
  - tqdm>=4.66
  - typer>=0.15
  - xarray>=2024.10
  - mlxtend>=0.23
  - pip
  - pip:
      - .
