name: brax
