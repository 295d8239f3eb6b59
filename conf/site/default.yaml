# The cluster's own defaults. Copy this file to site/NAME.yaml in your --config-dir, fill in what
# your cluster needs, and choose it with site=NAME. docs/slurm.md lists every key.
partition: null
account: null
qos: null
constraint: null
setup: []  # shell lines that run first in each job, such as `module load numactl`
extra: {}  # any other sbatch option, such as `mail-type: END`
