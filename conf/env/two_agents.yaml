name: two_agents
id: envscale.jobs.two_agents:TwoAgents
