name: subprocess
