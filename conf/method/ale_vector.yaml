name: ale_vector
envs_per_worker: {atari: 16}
