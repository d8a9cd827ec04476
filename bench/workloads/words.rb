# Builds sentences, and counts their words.
counts = Hash.new(0)
12_000.times do |line|
  sentence = Array.new(20) { |word| "word#{(line * 31 + word * 17) % 5003}" }.join(' ')
  sentence.split.each { |word| counts[word.upcase] += 1 }
end
puts counts.max_by { |_, count| count }.inspect
