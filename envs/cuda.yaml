name: scenecap-cuda
channels:
  - conda-forge
dependencies:
  - python=3.12
  - pytorch=2.10.0=cuda*
  - detectron2=0.6=cuda*
  - torchvision=0.25.0
  - pytorch_geometric=2.7.0
  - transformers=5.17.0
  - timm=1.0.27
  - numpy=2.5
  - pyarrow=24
  - zarr=3.4
  - pycocotools=2.0.11
  - matplotlib-base=3.10
  - tensorboard=2.20
  - openjdk=8
  - pip
  - pip:
      - snakemake==9.27.2
      - snakemake-executor-plugin-slurm==2.8.0
      - pycocoevalcap==1.2
      - pydantic==2.14.4
      - pillow==13.0.0
      - pillow-heif==1.9.0
      - ijson==3.6.0
