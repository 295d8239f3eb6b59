name: rllib
