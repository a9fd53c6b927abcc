name: tpe
