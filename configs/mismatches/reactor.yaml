# Ways in which a real reactor differs from its description, for `exotherm evaluate --mismatch`. Each is added to a scenario.
more-heat:          {truth: {reactor: {reaction_heat_j_mol: 55000}}}
less-heat:          {truth: {reactor: {reaction_heat_j_mol: 47500}}}
larger-jacket:      {truth: {jacket: {volume_l: 30}}}
slow-thermowell:    {truth: {instruments: {temperature_lag_s: 2}}}
slow-valves:        {truth: {valves: {lag_s: 2}}}
curved-valve:       {truth: {valves: {coolant_rangeability: 50}}}
film-resistance:    {truth: {jacket: {film_share: 0.05}}}
steel-wall:         {truth: {reactor: {wall_heat_capacity_j_k: 3000}}}
coloured-noise:     {truth: {instruments: {noise_correlation_s: 5}}}
coarse-instruments: {truth: {instruments: {temperature_resolution_k: 0.1, flow_resolution_l_min: 0.5}}}
wandering-feed:     {truth: {reactor: {feed_wander_percent: 1}}}
