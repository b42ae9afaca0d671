# accelerate launch --config_file scripts/accelerate/multi-gpu.yaml -m hf_bpeatt train ...
compute_environment: LOCAL_MACHINE
distributed_type: MULTI_GPU
num_machines: 1
num_processes: 4 # one for each GPU
gpu_ids: all
