name: ale_vector
