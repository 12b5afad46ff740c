"""The mathematics of HCRF-AM: potentials, fusion, post-processing, CPEL and the verdict."""
