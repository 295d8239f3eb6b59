name: forloop
