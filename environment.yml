# The build's packages for systems other than Debian 12: see docs/install.md.
name: sepset
channels:
  - conda-forge
dependencies:
  - c-compiler
  - cxx-compiler
  - cmake >=3.25
  - ninja
  - ccache
  # The generator and its runtime must be one version.
  - antlr =4.13.1
  - antlr-cpp-runtime =4.13.1
  - cadical
  - catch2
  - cereal
  - cli11
  - eigen
  - expat
  - fmt
  - libboost-headers
  - libexif
  - libhwy
  - libiconv
  - libjpeg-turbo
  - liblbfgs
  - libpng
  - libutf8proc
  - nlohmann_json
  - pugixml
  - tbb-devel
  - zlib
  - graphviz
  - python >=3.11
  - jsonschema
  - pip
  - pybind11
  - scikit-build-core
  - numpy
  - pandas
  - distributed
  - pyarrow
