description: Dosing begins into a heel at 15 °C. The feed builds up, and then reacts all at once.
duration_min: 120
variation: true
start: cold
