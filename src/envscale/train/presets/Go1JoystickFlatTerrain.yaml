defaults: [playground, _self_]
steps: 5_000_000
critic_keys: [privileged_state] # it begins with the actor's state

# Playground's weights are for 200 million steps. These make a trot pay from the first.
kwargs:
  # The reward is clipped at 0, so these must outweigh the costs of exploring.
  tracking_lin_vel_scale: 4.0
  tracking_ang_vel_scale: 2.0
  pose_scale: 1.5
  # Whole strides with a level trunk. Else it shuffles at 8 Hz, and trips.
  feet_air_time_scale: 6.0 # with twice this, it hops on two legs
  feet_height_scale: -3.0
  feet_clearance_scale: -1.0
  feet_slip_scale: -0.2
  max_foot_height: 0.08
  action_rate_scale: -0.05
  orientation_scale: -10.0
  # Slower commands, and more of them sideways.
  command_a0: 1.2
  command_a1: 0.6
  command_b1: 0.5
