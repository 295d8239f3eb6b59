# Whatever machine the cells run on.
topology: null
