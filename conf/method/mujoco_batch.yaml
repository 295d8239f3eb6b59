name: mujoco_batch
