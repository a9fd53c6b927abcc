sample: true
temperature: 0.7
