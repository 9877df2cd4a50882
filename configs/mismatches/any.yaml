# Ways in which any plant's data can reach the supervisor, for `exotherm evaluate --mismatch`.
once-a-second:      {link: {period_s: 1}}
late-data:          {link: {delay_s: 2}}
report-by-change:   {link: {deadband_percent: 0.1}}
