name: cheetah_run
id: dm_control/cheetah-run-v0
