# @package hydra
run:
  dir: ${oc.env:ENVSCALE_FOLDER}/hydra
sweep:
  dir: ${oc.env:ENVSCALE_FOLDER}/hydra
  subdir: ${hydra.job.num}
callbacks:
  envscale:
    _target_: hydra_plugins.envscale_folders.OwnFolder
