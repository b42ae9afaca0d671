# On each machine, with its own rank, and with --output-dir on a file system that all of them share:
# accelerate launch --config_file scripts/accelerate/multi-node.yaml \
#     --machine_rank RANK --main_process_ip FIRST_MACHINE -m hf_bpeatt train ...
compute_environment: LOCAL_MACHINE
distributed_type: MULTI_GPU
num_machines: 2
num_processes: 16 # over all machines
gpu_ids: all
main_process_port: 29500
rdzv_backend: static
same_network: true
