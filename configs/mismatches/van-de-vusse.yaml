# Ways in which a real van de Vusse reactor differs from its description. Each is added to a scenario.
slower-main-reaction: {truth: {k1: 1.158e+12}}
faster-loss-of-b:     {truth: {k2: 1.416e+12}}
faster-side-reaction: {truth: {k3: 1.04e+10}}
less-heat-transfer:   {truth: {UA: 650}}
