name: rllib_ppo
