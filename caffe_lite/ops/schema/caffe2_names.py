"""The names that Caffe2 has, supported or not. scripts/record_caffe2_names.py writes this file."""

# The operators; and the public names in each package, module and builder class.
NAMES = {
    "caffe2": """
        contrib core distributed experiments perfkernels proto python quantization""",
    "caffe2.proto": """
        caffe2_legacy_pb2 caffe2_pb2 gen_proto_typestubs_helper hsm_pb2 metanet_pb2 predictor_consts_pb2
        prof_dag_pb2 torch_pb2""",
    "caffe2.proto.caffe2_legacy_pb2": """
        CAFFE_LEGACY_POOLING CaffeDatum DESCRIPTOR LegacyPadding NOTSET SAME VALID""",
    "caffe2.proto.caffe2_pb2": """
        AOTConfig Argument BackendOptions BlobProto BlobSerializationOptions DBReaderProto DESCRIPTOR DeviceOption
        DeviceTypeProto ExecutionStep MapFieldEntry NetDef OperatorDef PROTO_COMPILE_TIME_MAX_DEVICE_TYPES PROTO_CPU
        PROTO_CUDA PROTO_FPGA PROTO_HIP PROTO_IDEEP PROTO_MKLDNN PROTO_MLC PROTO_OPENCL PROTO_OPENGL PROTO_ORT
        PROTO_XLA PartitionInfo PlanDef QTensorProto SerializationOptions TensorBoundShape TensorBoundShapes
        TensorProto TensorProtos TensorShape TensorShapes""",
    "caffe2.proto.hsm_pb2": """
        DESCRIPTOR HierarchyProto NodeProto PathNodeProto PathProto TreeProto""",
    "caffe2.proto.metanet_pb2": """
        BlobsMap DESCRIPTOR MetaNetDef ModelInfo NetsMap PlansMap StringMap""",
    "caffe2.proto.predictor_consts_pb2": """
        DESCRIPTOR PredictorConsts""",
    "caffe2.proto.prof_dag_pb2": """
        BlobProfile DESCRIPTOR OpProfile ProfDAGProto ProfDAGProtos TwoNumberStatsProto""",
    "caffe2.proto.torch_pb2": """
        AttributeDef DESCRIPTOR LibDef ModelDef ModuleDef PROTO_VERSION_NEWEST ParameterDef ProtoVersion RecordRef
        TensorDef""",
    "caffe2.python": """
        attention benchmark_generator binarysize brew build cached_reader caffe_translator checkpoint cnn context
        control control_ops_grad control_ops_util convert core crf crf_predict data_parallel_model data_workers
        dataio dataset db_file_reader device_checker docs dyndep examples experiment_util extension_loader
        fakefp16_transform_lib fakelowp functional gradient_checker gru_cell helpers hip_test_util hsm_util
        hypothesis_test_util ideep ideep_test_util layer_model_helper layer_model_instantiator layer_test_util
        layers lazy lazy_dyndep memonger mint mkl mkl_test_util model_helper modeling models modifier_context muji
        net_builder net_drawer net_printer nomnigraph nomnigraph_transformations normalizer normalizer_context onnx
        optimizer optimizer_context optimizer_test_util parallel_workers pipeline predictor predictor_constants
        queue_util record_queue recurrent regularizer regularizer_context rnn rnn_cell schema scope session task
        test_util text_file_reader timeout_guard transformations trt tt_core utils visualize workspace""",
    "caffe2.python.attention": """
        AttentionType apply_dot_attention apply_recurrent_attention apply_regular_attention
        apply_soft_coverage_attention s""",
    "caffe2.python.benchmark_generator": """
        main parse_kwarg""",
    "caffe2.python.binarysize": """
        GetSymbolTrie MaybeAddColor PrintTrie ReadableSize Trie main""",
    "caffe2.python.brew": """
        accuracy add_weight_decay arg_min arg_scope average_pool batch_mat_mul concat cond conv conv_nd
        conv_transpose db_input depth_concat dropout elementwise_linear fc fc_decomp fc_prune fc_sparse
        fused_8bit_rowwise_quantized_to_float group_conv group_conv_deprecated image_input instance_norm iter
        layer_norm loop lrn mat_mul max_pool max_pool_with_index moments_with_running_stats packed_fc prelu
        reduce_sum relu softmax sparse_lengths_sum_4bit_rowwise_sparse spatial_bn spatial_gn sub sum tanh transpose
        video_input""",
    "caffe2.python.build": """
        CAFFE2_NO_OPERATOR_SCHEMA build_options""",
    "caffe2.python.cached_reader": """
        CachedReader""",
    "caffe2.python.caffe_translator": """
        AddArgument BaseTranslate ConvertTensorProtosToInitNet TranslateAccuracy TranslateBatchNorm TranslateConcat
        TranslateConv TranslateConvNd TranslateCrop TranslateData TranslateDeconv TranslateDropout
        TranslateElementWise TranslateFlatten TranslateInnerProduct TranslateInput TranslateInstanceNorm
        TranslateLRN TranslateModel TranslatePRelu TranslatePool TranslatePool3D TranslateROIPooling
        TranslateReduction TranslateRelu TranslateReshape TranslateScale TranslateSigmoid TranslateSoftmax
        TranslateSoftmaxWithLoss TranslateTanH TranslateVideoData TranslatorRegistry""",
    "caffe2.python.checkpoint": """
        CheckpointManager Job JobRunner MultiNodeCheckpointManager UploadTaskGroupBuilder db_name epoch_limiter
        get_ckpt_filename""",
    "caffe2.python.cnn": """
        CNNModelHelper""",
    "caffe2.python.cnn.CNNModelHelper": """
        Accuracy AddWeightDecay AveragePool Concat ConstantInit Conv ConvNd ConvTranspose DepthConcat Dropout FC
        FC_Decomp FC_Prune FC_Sparse GroupConv GroupConv_Deprecated ImageInput InstanceNorm Iter LRN MaxPool
        MaxPoolWithIndex PRelu PackedFC PadImage Relu Softmax SpatialBN SpatialGN Sum Transpose VideoInput""",
    "caffe2.python.context": """
        DefaultManaged Managed""",
    "caffe2.python.control": """
        BoolNet CombineConditions Do DoParallel DoUntil DoWhile For GetConditionBlobFromNet If IfNot
        MergeConditionNets NotNet Switch SwitchNot Until While""",
    "caffe2.python.control_ops_grad": """
        dedupe_g_output disambiguate_grad_if_op_output gen_do_gradient gen_if_gradient gen_while_gradient
        getNetArgument""",
    "caffe2.python.control_ops_util": """
        add_if_op add_while_op get_external_blob_names""",
    "caffe2.python.core": """
        BlobReference CreateOperator CreatePythonOperator DEFAULT_REMAP_FUNCS DataType DeviceOption DeviceScope
        ExecutionStep GetGlobalInitArgs GetIndexFromGradientList GlobalInit GradGenMeta GradientRegistry
        GradientSlice IR InferBlobDevices InferOpBlobDevices InferOpBlobDevicesAsDict InferOpDeviceAsBlobDevices
        InjectCrossDeviceCopies InjectDeviceCopiesAmongNets InjectDeviceCopiesAmongNetsWithoutB2D IsGPUDeviceType
        IsOperator IsOperatorWithEngine NameScope Net OpSSA Plan RefreshRegisteredOperators RemapEntry
        ScopedBlobReference ScopedName SetEnginePref SetGlobalEnginePref SetOpEnginePref SetPerOpEnginePref
        SparseGradGenMeta add_nets_in_order clone_and_bind_net control_op_remap copy_func_between_devices
        device_equal device_option_equal execution_step get_net_name get_op_ids_in_path get_output_producers get_ssa
        get_undefined_blobs output_to_list recurrent_network_op_remap remap_input remap_proto scoped_execution_step
        to_execution_step update_placeholder_op_output""",
    "caffe2.python.core.Net": """
        AddArgument AddExternalInput AddExternalInputs AddExternalOutput AddExternalOutputs AddGradientOperators
        AddObserver AddScopedExternalInputs AddScopedExternalOutputs AppendNet AppendOutputRecordField BlobIsDefined
        Clone ClonePartial Const DeduplicateGradientSlices GetBlobRef LogInfo Name NextBlob NextName NextScopedBlob
        NumObservers PopulateProtoWithFileName Proto Python RemoveObserver RunAllOnGPU RunAllOnIDEEP RunAllOnMKL
        UsedBlobNames UsesBlob add_attribute current_prefix extend_ops get_attributes input_record insert_op_at_idx
        is_external_input output_record recover_input_record_by_prefix recover_output_record_by_prefix
        reroute_tensor set_input_record set_output_record set_rand_seed""",
    "caffe2.python.crf": """
        CRFWithLoss""",
    "caffe2.python.crf_predict": """
        apply_crf crf_update_predictions""",
    "caffe2.python.data_parallel_model": """
        AddBlobSync AddDistributedBlobSync CollectivesConcurrencyControl ConvertNetForDevice CreateNet
        ExtractPredictorNet FinalizeAfterCheckpoint GetCheckpointParams GetLearningRateBlobNames
        OptimizeGradientMemory Parallelize Parallelize_BMUF Parallelize_CPU Parallelize_CPU_BMUF Parallelize_GPU
        Parallelize_GPU_BMUF Parallelize_iDeep RunInitNet RunNet RunWarmup Synchronize stripBlobName""",
    "caffe2.python.data_workers": """
        BatchFeeder DataWorker GlobalCoordinator LOG_INT_SECS enqueuer get_worker_ids global_coordinator
        init_data_input_workers""",
    "caffe2.python.dataio": """
        CompositeReader CompositeReaderBuilder CountUntil CounterReader Pipe PipedReaderBuilder Reader ReaderBuilder
        ReaderWithDelay ReaderWithLimit ReaderWithLimitBase ReaderWithTimeLimit Writer""",
    "caffe2.python.dataset": """
        Const Dataset execution_step_with_progress""",
    "caffe2.python.db_file_reader": """
        DBFileReader""",
    "caffe2.python.device_checker": """
        DeviceChecker""",
    "caffe2.python.dyndep": """
        GetImportedOpsLibraries InitOpsLibrary dll_lock""",
    "caffe2.python.experiment_util": """
        ExternalLogger ModelTrainerLog""",
    "caffe2.python.extension_loader": """
        DlopenGuard""",
    "caffe2.python.fakefp16_transform_lib": """
        fakeFp16FuseOps""",
    "caffe2.python.fakelowp": """
        init_shared_libs test_utils""",
    "caffe2.python.fakelowp.test_utils": """
        compute_ulp_error print_net print_test_debug_info""",
    "caffe2.python.functional": """
        Functional OpSchema namedtupledict""",
    "caffe2.python.gradient_checker": """
        GradientChecker NetGradientChecker getGradientForOp""",
    "caffe2.python.gru_cell": """
        GRU GRUCell""",
    "caffe2.python.helpers": """
        algebra arg_scope array_helpers control_ops conv db_input dropout elementwise_linear fc nonlinearity
        normalization pooling quantization tools train""",
    "caffe2.python.helpers.algebra": """
        arg_min batch_mat_mul mat_mul reduce_sum sparse_lengths_sum_4bit_rowwise_sparse sub sum transpose""",
    "caffe2.python.helpers.arg_scope": """
        arg_scope get_current_scope""",
    "caffe2.python.helpers.array_helpers": """
        concat depth_concat""",
    "caffe2.python.helpers.control_ops": """
        cond loop""",
    "caffe2.python.helpers.conv": """
        conv conv_nd conv_transpose group_conv group_conv_deprecated""",
    "caffe2.python.helpers.db_input": """
        db_input""",
    "caffe2.python.helpers.dropout": """
        dropout""",
    "caffe2.python.helpers.elementwise_linear": """
        elementwise_linear""",
    "caffe2.python.helpers.fc": """
        fc fc_decomp fc_prune fc_sparse packed_fc""",
    "caffe2.python.helpers.nonlinearity": """
        prelu relu tanh""",
    "caffe2.python.helpers.normalization": """
        instance_norm layer_norm lrn moments_with_running_stats softmax spatial_bn spatial_gn""",
    "caffe2.python.helpers.pooling": """
        average_pool max_pool max_pool_with_index""",
    "caffe2.python.helpers.quantization": """
        fused_8bit_rowwise_quantized_to_float""",
    "caffe2.python.helpers.tools": """
        image_input video_input""",
    "caffe2.python.helpers.train": """
        accuracy add_weight_decay iter""",
    "caffe2.python.hip_test_util": """
        run_in_hip""",
    "caffe2.python.hsm_util": """
        create_hierarchy create_node_with_nodes create_node_with_words""",
    "caffe2.python.hypothesis_test_util": """
        HypothesisTestCase arrays cpu_do cuda_do device_checker_device_options device_options dims elements_of_type
        expanded_device_options floats gcs gcs_cpu_only gcs_cuda_only gcs_gpu_only gcs_no_hip gpu_do
        gradient_checker_device_option hip_do is_sandcastle is_travis lengths lengths_tensor runOpBenchmark
        runOpOnInput segment_ids segmented_tensor settings sparse_lengths_tensor sparse_segmented_tensor
        temp_workspace tensor tensor1d tensors tensors1d to_float32""",
    "caffe2.python.ideep_test_util": """
        cpu_do device_checker_device_options device_options gcs gcs_cpu_ideep gcs_cpu_only gcs_ideep_only
        gradient_checker_device_option ideep_do""",
    "caffe2.python.layer_model_helper": """
        LayerModelHelper""",
    "caffe2.python.layer_model_instantiator": """
        generate_eval_net generate_predict_net generate_training_nets generate_training_nets_forward_only
        shrink_output_schema""",
    "caffe2.python.layer_test_util": """
        LayersTestCase OpSpec""",
    "caffe2.python.lazy": """
        RegisterLazyImport TriggerLazyImport""",
    "caffe2.python.lazy_dyndep": """
        GetImportedOpsLibraries RegisterOpsLibrary SetErrorHandler""",
    "caffe2.python.memonger": """
        AssignmentAlgorithm LiveRange Optimization Statistics apply_assignments apply_recurrent_blob_assignments
        blob_nbytes collect_blob_sizes compute_assignments compute_assignments_dp compute_assignments_greedy
        compute_blob_assignments compute_interference_graph compute_ranges compute_statistics estimate_memory_usage
        get_memory_usage get_updated_ranges is_compatible optimize_inference_fast optimize_inference_for_dag
        optimize_interference release_blobs_when_used share_grad_blobs topological_sort_traversal
        topological_sort_traversal_longest_path verify_assignments verify_graph_equality verify_inplace_blobs""",
    "caffe2.python.mkl_test_util": """
        cpu_do device_checker_device_options device_options gcs gcs_cpu_mkl gcs_cpu_only gcs_gpu_only gcs_mkl_only
        gpu_do gradient_checker_device_option mkl_do""",
    "caffe2.python.model_helper": """
        ExtractPredictorNet ModelHelper""",
    "caffe2.python.model_helper.ModelHelper": """
        AddGradientOperators AddParameter ConstructInitTrainNetfromNet CreateDB GetAllParams GetCompleteNet
        GetComputedParams GetDevices GetOptimizationParamInfo GetParams InitProto Proto RunAllOnGPU
        TensorProtosDBInput Validate add_param_DEPRECATED create_param get_name get_param_info get_param_to_grad""",
    "caffe2.python.modeling": """
        compute_histogram_for_blobs compute_norm_for_blobs compute_statistics_for_blobs get_entry_from_blobs
        gradient_clipping initializers net_modifier parameter_info parameter_sharing""",
    "caffe2.python.modeling.compute_histogram_for_blobs": """
        ComputeHistogramForBlobs""",
    "caffe2.python.modeling.compute_norm_for_blobs": """
        ComputeNormForBlobs""",
    "caffe2.python.modeling.compute_statistics_for_blobs": """
        ComputeStatisticsForBlobs""",
    "caffe2.python.modeling.get_entry_from_blobs": """
        GetEntryFromBlobs""",
    "caffe2.python.modeling.gradient_clipping": """
        GradientClipping""",
    "caffe2.python.modeling.initializers": """
        ExternalInitializer Initializer PseudoFP16Initializer ReversePseudoFP16Initializer update_initializer""",
    "caffe2.python.modeling.net_modifier": """
        NetModifier""",
    "caffe2.python.modeling.parameter_info": """
        ParameterInfo ParameterTags""",
    "caffe2.python.modeling.parameter_sharing": """
        ParameterSharing ParameterSharingContext parameter_sharing_context""",
    "caffe2.python.models": """
        download imagenet_trainer_test_utils resnet seq2seq shufflenet""",
    "caffe2.python.models.download": """
        DOWNLOAD_BASE_URL DOWNLOAD_COLUMNS ModelDownloader deleteDirectory downloadFromURLToFile downloadModel
        getURLFromName progressBar signalHandler validModelName""",
    "caffe2.python.models.imagenet_trainer_test_utils": """
        count_blobs count_shared_blobs has_blob test_forward_only test_forward_only_fast_simplenet test_shared_grads""",
    "caffe2.python.models.resnet": """
        RESNEXT_BLOCK_CONFIG RESNEXT_STRIDES ResNetBuilder create_resnet50 create_resnet_32x32 create_resnext""",
    "caffe2.python.models.seq2seq": """
        beam_search seq2seq_model_helper seq2seq_util train translate""",
    "caffe2.python.models.seq2seq.beam_search": """
        BeamSearchForwardOnly""",
    "caffe2.python.models.seq2seq.seq2seq_model_helper": """
        Seq2SeqModelHelper""",
    "caffe2.python.models.seq2seq.seq2seq_util": """
        EOS EOS_ID GO GO_ID LSTMWithAttentionDecoder PAD PAD_ID UNK UNK_ID build_embedding_decoder
        build_embedding_encoder build_embeddings build_initial_rnn_decoder_states gen_vocab get_layer_scope
        get_numberized_sentence output_projection rnn_bidirectional_layer rnn_unidirectional_layer""",
    "caffe2.python.models.seq2seq.train": """
        Batch Seq2SeqModelCaffe2 gen_batches main prepare_batch run_seq2seq_model""",
    "caffe2.python.models.seq2seq.translate": """
        Seq2SeqModelCaffe2EnsembleDecoder Seq2SeqModelCaffe2EnsembleDecoderBase main run_seq2seq_beam_decoder""",
    "caffe2.python.models.shufflenet": """
        OUTPUT_CHANNELS ShuffleNetV2Builder create_shufflenet""",
    "caffe2.python.modifier_context": """
        DEFAULT_MODIFIER ModifierContext UseModifierBase""",
    "caffe2.python.muji": """
        Allreduce Allreduce2 Allreduce4 Allreduce4Group2 Allreduce8 AllreduceFallback OnCPU OnGPU""",
    "caffe2.python.net_builder": """
        NetBuilder Operations ops""",
    "caffe2.python.net_drawer": """
        BLOB_STYLE GetBlobNodeProducer GetGraphInJson GetGraphPngSafe GetOpNodeProducer GetOperatorMapForPlan
        GetPlanGraph GetPydotGraph GetPydotGraphMinimal OP_STYLE main""",
    "caffe2.python.net_printer": """
        Analyzer Printer Text Visitor analyze analyze_job analyze_net analyze_op analyze_step analyze_task
        analyze_task_group call commonprefix debug_net factor_prefix format_device_option format_value print_job
        print_net print_net_def print_op print_step print_task print_task_group to_string""",
    "caffe2.python.nomnigraph": """
        Annotation Data Graph NNMatchGraph NNModule NNSubgraph NeuralNetData NeuralNetOperator Operator render""",
    "caffe2.python.nomnigraph_transformations": """
        transpose_network""",
    "caffe2.python.normalizer": """
        BatchNormalizer LayerNormalizer Normalizer""",
    "caffe2.python.normalizer_context": """
        NormalizerContext UseNormalizer""",
    "caffe2.python.onnx": """
        backend backend_cpp_rep backend_rep bin error frontend helper onnxifi workspace""",
    "caffe2.python.onnx.backend": """
        Caffe2Backend Caffe2Ops OnnxAttributes OnnxNode convertAttributeProto force_unicode get_device_option
        is_compatible prepare prepare_zip_archive run_model run_node supports_device""",
    "caffe2.python.onnx.backend_cpp_rep": """
        Caffe2CppRep""",
    "caffe2.python.onnx.backend_rep": """
        Caffe2Rep""",
    "caffe2.python.onnx.bin": """
        conversion""",
    "caffe2.python.onnx.bin.conversion": """
        caffe2_to_onnx onnx_to_caffe2""",
    "caffe2.python.onnx.error": """
        BaseException Unsupported""",
    "caffe2.python.onnx.frontend": """
        Caffe2Frontend caffe2_init_net_to_initializer caffe2_net_to_onnx_graph caffe2_net_to_onnx_model ssa_rewrite""",
    "caffe2.python.onnx.helper": """
        benchmark_caffe2_model benchmark_pytorch_model c2_native_run_net c2_native_run_op load_caffe2_net
        save_caffe2_net""",
    "caffe2.python.onnx.onnxifi": """
        onnxifi_caffe2_net onnxifi_get_option onnxifi_set_option""",
    "caffe2.python.onnx.workspace": """
        Workspace""",
    "caffe2.python.optimizer": """
        AdadeltaOptimizer AdagradOptimizer AdamOptimizer AuxOptimizerParams DecayAdagradOptimizer FP16SgdOptimizer
        FP16_ENGINES FtrlOptimizer GFtrlOptimizer MultiPrecisionSgdOptimizer Optimizer RmsPropOptimizer SgdOptimizer
        StormOptimizer WeightDecayBuilder WngradOptimizer YellowFinOptimizer add_weight_decay build_adadelta
        build_adagrad build_adam build_decay_adagrad build_fp16_sgd build_ftrl build_gftrl build_multi_precision_sgd
        build_rms_prop build_sgd build_storm build_wngrad build_yellowfin get_lr_injection get_param_device
        reset_optimizer_instance_count set_lr_injection""",
    "caffe2.python.optimizer_context": """
        DEFAULT_OPTIM OptimizerContext UseOptimizer""",
    "caffe2.python.optimizer_test_util": """
        LRModificationTestBase OptimizerTestBase""",
    "caffe2.python.parallel_workers": """
        GlobalWorkerCoordinator LOG_INT_SECS Metrics State Worker WorkerCoordinator global_coordinator init_workers
        run_worker""",
    "caffe2.python.pipeline": """
        DEFAULT_QUEUE_CAPACITY NetProcessor Output ProcessingReader make_processor normalize_processor_output pipe
        pipe_and_output processor_name""",
    "caffe2.python.predictor": """
        mobile_exporter predictor_exporter predictor_py_utils serde""",
    "caffe2.python.predictor.mobile_exporter": """
        Export add_tensor""",
    "caffe2.python.predictor.predictor_exporter": """
        PredictorExportMeta get_meta_net_def get_predictor_exporter_helper load_from_db prepare_prediction_net
        save_to_db set_model_info""",
    "caffe2.python.predictor.predictor_py_utils": """
        AddBlobs AddModelIdArg AddNet AddPlan GetApplicationSpecificInfo GetApplicationSpecificInfoDict
        GetArgumentByName GetBlobs GetBlobsByTypePrefix GetBlobsOrder GetNet GetNetOriginal GetPlan GetPlanOriginal
        ReplaceBlobs SetAOTConfig SetBlobsOrder SetPreLoadBlobs SetRequestOnlyEmbeddings SetTensorBoundShapes
        create_predict_init_net create_predict_net get_comp_name to_first_match_dict""",
    "caffe2.python.predictor.serde": """
        deserialize_protobuf_struct serialize_protobuf_struct""",
    "caffe2.python.predictor_constants": """
        predictor_constants""",
    "caffe2.python.queue_util": """
        Queue QueueWrapper close_queue dequeue enqueue""",
    "caffe2.python.record_queue": """
        RecordQueue""",
    "caffe2.python.recurrent": """
        recurrent_net retrieve_step_blobs set_rnn_executor_config""",
    "caffe2.python.regularizer": """
        BoundedGradientProjection ConstantNorm ElasticNet ElasticNetL1NormTrimmed GroupL1Norm L0ApproxNorm L1Norm
        L1NormTrimmed L2Norm LogBarrier LpNorm MaxNorm RegularizationBy Regularizer SparseL1Norm SparseL2Norm
        SparseLpNorm""",
    "caffe2.python.regularizer_context": """
        RegularizerContext UseRegularizer""",
    "caffe2.python.rnn_cell": """
        AttentionCell BasicRNN BasicRNNCell DropoutCell GetLSTMParamNames InitFromLSTMParams LSTM LSTMCell
        LSTMInitializer LSTMWithAttention LSTMWithAttentionCell LayerNormLSTM LayerNormLSTMCell LayerNormMILSTM
        LayerNormMILSTMCell MILSTM MILSTMCell MILSTMWithAttentionCell MultiRNNCell MultiRNNCellInitializer RNNCell
        UnrolledCell cudnn_LSTM layered_LSTM""",
    "caffe2.python.schema": """
        ConstRecord FIELD_SEPARATOR FeatureSpec FeedRecord FetchRecord Field InitEmptyRecord List ListWithEvicted
        Map MapWithEvicted Metadata NamedTuple NewRecord RawTuple Scalar Struct Tuple as_record
        attach_metadata_to_scalars data_type_for_dtype dtype_for_core_type equal_schemas from_blob_list
        from_column_list from_dtype is_schema_subset schema_check""",
    "caffe2.python.scope": """
        CurrentDeviceScope CurrentNameScope DeviceScope EmptyDeviceScope EmptyNameScope NameScope""",
    "caffe2.python.session": """
        CompiledRunnable LocalSession Session""",
    "caffe2.python.task": """
        Cluster Node SetupNets Task TaskGroup TaskOutput TaskOutputList WorkspaceType add_setup_steps final_output
        get_setup_nets""",
    "caffe2.python.test_util": """
        TestCase caffe2_flaky get_default_test_flags is_flaky_test_mode numOps randBlob randBlobFloat32
        randBlobsFloat32 rand_array str_compare""",
    "caffe2.python.text_file_reader": """
        TextFileReader""",
    "caffe2.python.timeout_guard": """
        CompleteInTimeOrDie EuthanizeIfNecessary WatcherThread""",
    "caffe2.python.transformations": """
        Transformer fuseConvBN fuseNNPACKConvRelu optimizeForMKLDNN""",
    "caffe2.python.tt_core": """
        fc_net_to_tt_net init_tt_cores matrix_to_tt tt_svd""",
    "caffe2.python.utils": """
        ArgsToDict BuildUniqueMutexIter Caffe2TensorToNumpyArray CaffeBlobToNumpyArray ConvertProtoToBinary
        DebugMode EnumClassKeyVals GetContentFromProto GetContentFromProtoString GetGPUMemoryUsageStats
        ITERATION_MUTEX_NAME MakeArgument NCHW2NHWC NHWC2NCHW NumpyArrayToCaffe2Tensor OPTIMIZER_ITERATION_NAME
        OpAlmostEqual ResetBlobs TryReadProtoWithClass debug raiseIfNotEqual""",
    "caffe2.python.visualize": """
        ChannelFirst ChannelLast NCHW NHWC PatchVisualizer""",
    "caffe2.python.workspace": """
        ApplyTransform ApplyTransformIfFaster BenchmarkNet BenchmarkNetOnce Blobs CallWithExceptionIntercept
        ClearGlobalNetObserver CreateBlob CreateNet CreateOfflineTensor CurrentWorkspace DeserializeBlob FeedBlob
        FeedImmediate FetchBlob FetchBlobs FetchImmediate FetchInt8Blob FetchInt8BlobRealVal FetchTorch
        FillRandomNetworkInputs GetBlobNUMANode GetBlobSizeBytes GetCUDAVersion GetCuDNNVersion GetDeviceProperties
        GetGPUMemoryInfo GetGpuPeerAccessPattern GetNameScope GetNetName GetNumNUMANodes GetOperatorCost GetStats
        GlobalInit HasBlob ImmediateBlobs InferShapesAndTypes Int8Tensor IsImmediate IsNUMAEnabled NumCudaDevices
        NumGpuDevices Predictor RegisteredOperators ResetBlob ResetWorkspace RootFolder RunNet RunNetOnce
        RunOperatorImmediate RunOperatorMultiple RunOperatorOnce RunOperatorsOnce RunPlan RunPlanInBackground
        SerializeBlob StartImmediate StartMint StopImmediate StringifyBlobName StringifyNetName StringifyProto
        SwitchWorkspace TriggerLazyImport Workspace WorkspaceGuard Workspaces""",
    "caffe2.python.workspace.C": """
        Annotation BackgroundPlan Blob Caffe2BackenRep Caffe2Backend Caffe2Ops Cursor DB DLPackTensorCPU
        DLPackTensorCUDA DummyName Edge GradientWrapper Graph MatchPredicateRef Mode NNGraph NNMatchGraph NNModule
        NNModuleFromProtobuf NNModuleFromProtobufDistributed NNSubgraph Net NeuralNetData NeuralNetOperator Node
        NodeRef Observer OpSchema Predictor TensorCPU Transaction Workspace add_observer_to_net apply_transform
        apply_transform_if_faster benchmark_net benchmark_net_once blobs builtin_cpu_supports_avx2
        clear_global_net_observer create_blob create_child_workspace create_db create_net create_offline_tensor
        cudnn_convolution_bwd_data_algo_count cudnn_convolution_bwd_filter_algo_count
        cudnn_convolution_fwd_algo_count current_workspace define_caffe2_no_operator_schema delete_net
        deserialize_blob export_to_onnx fakeFp16FuseOps feed_blob fetch_blob fill_random_network_inputs
        get_blob_numa_node get_blob_size_bytes get_build_options get_cuda_peer_access_pattern get_cuda_version
        get_cudnn_version get_device_properties get_gpu_memory_info get_gradient_defs get_num_numa_nodes
        get_operator_cost get_stats global_init has_blob has_cuda_support has_fbgemm has_gpu_support has_hip_support
        has_mkldnn infer_op_input_output_device infer_shapes_and_types_from_map
        infer_shapes_and_types_from_workspace is_asan is_numa_enabled local_blobs matchSubgraph
        memonger_compute_blob_recycling_for_dag memonger_optimize_inference_net nearby_opnames nets new
        num_cuda_devices num_observers_on_net on_module_exit onnx_to_trt_op onnxifi onnxifi_get_option
        onnxifi_set_option op_registry_key read register_python_gradient_op register_python_op registered_dbs
        registered_operators remove_observer_from_net replaceAllUsesWith replaceAsConsumer replaceProducer
        reset_blob reset_workspace root_folder run_net run_net_once run_operator_multiple run_operator_once run_plan
        run_plan_in_background run_transform run_workspace_transform serialize_blob set_engine_pref
        set_global_engine_pref set_op_engine_pref set_per_op_engine_pref ssa_rewrite support_onnx_export
        switch_workspace transform_addNNPACK transform_exists transform_fuseConvBN transform_fuseNNPACKConvRelu
        transform_optimizeForMKLDNN transform_trt use_mkldnn use_rocm use_trt workspace_transform_exists workspaces
        write""",
    "operators": """
        APMeter ATen Abs AbsGradient Accumulate AccumulateHistogram Accuracy Acos AcosGradient Adadelta Adagrad Adam
        Add AddGradient AddPadding AffineChannel AffineChannelGradient Alias AliasWithName Allgather Allreduce And
        Append ArgMax ArgMin Asin AsinGradient Assert AsyncNetBarrier Atan AtanGradient AtomicAppend AtomicFetchAdd
        AtomicFetchAdd64 AtomicIter AveragePool AveragePool1D AveragePool1DGradient AveragePool2D
        AveragePool2DGradient AveragePool3D AveragePool3DGradient AveragePoolGradient AveragePut AveragedLoss
        AveragedLossGradient BBoxTransform BRGNCHWCToPackedInt8BGRAStylizerDeprocess Barrier BatchBoxCox
        BatchBucketOneHot BatchBucketize BatchDenseToSparse BatchGather BatchGatherGradient BatchMatMul BatchMoments
        BatchMomentsGradient BatchOneHot BatchPermutation BatchPermutationGradient BatchSparseToDense BatchToSpace
        BernoulliJSD BernoulliJSDGradient BisectPercentile BitwiseAnd BitwiseOr BitwiseXor BooleanMask
        BooleanMaskGradient BooleanMaskLengths BooleanUnmask BoxWithNMSLimit Broadcast Bucketize ByteWeightDequant
        C10LayerNorm_DontUseThisOpYet CTCBeamSearchDecoder CTCGreedyDecoder Cast Cbrt CbrtGradient Ceil
        ChannelBackpropStats ChannelShuffle ChannelShuffleGradient ChannelStats CheckAtomicBool CheckCounterDone
        CheckDatasetConsistency Checkpoint Clip ClipGradient ClipTensorByScaling CloneCommonWorld CloseBlobsQueue
        CloseRebatchingQueue Col2Im CollectAndDistributeFpnRpnProposals CollectRpnProposals CollectTensor ColwiseMax
        ColwiseMaxGradient ComputeOffset Concat ConcatBatchMatMulBatchGatherOp ConcatTensorVector Conditional
        ConditionalSetAtomicBool ConstantFill Conv Conv1D Conv1DGradient Conv2D Conv2DGradient Conv3D Conv3DGradient
        ConvGradient ConvRelu ConvTranspose ConvTransposeGradient Copy CopyCPUToGPU CopyFromCPUInput CopyGPUToCPU
        CopyOnDeviceLike CopyRowsToTensor CopyRowsToTensorGradient Cos CosGradient Cosh CoshGradient
        CosineEmbeddingCriterion CosineEmbeddingCriterionGradient CosineSimilarity CosineSimilarityGradient
        CountDown CountUp Crash CreateAtomicBool CreateBlobsQueue CreateBlobsQueueDB CreateCommonWorld CreateCounter
        CreateDB CreateMap CreateMutex CreateRebatchingQueue CreateScope CreateTensorVector CreateTextFileReader
        CreateTreeCursor CrossEntropy CrossEntropyGradient Cube CubeGradient DBExists DataCouple DecayAdagrad
        DeformConv DeformConvGradient DenseVectorToIdList DepthConcat DepthSplit Dequantize DequeueBlobs
        DequeueRebatchingQueue DestroyCommonWorld DiagonalFill DistributeFpnProposals Div DivGradient Do DotProduct
        DotProductGradient DotProductWithPadding DotProductWithPaddingGradient Dropout DropoutGrad EQ
        ElementwiseLinear ElementwiseLinearGradient Elu EluGradient EnforceFinite EnqueueBlobs
        EnqueueRebatchingQueue EnsureCPUOutput EnsureClipped EnsureDense Erf ErfGradient EstimateAllBlobSizes Exp
        Expand ExpandDims ExpandGradient FC FCGradient FCTransposed FCTransposedGradient FP16MomentumSGDUpdate
        FP32MomentumSGDUpdate Fail FbFCPacked FbGemmPack FbGemmPackTranspose FeedBlob FileStoreHandlerCreate Find
        FindDuplicateElements Flatten FlattenToVec FlexibleTopK FlexibleTopKGradient Float16ConstantFill
        Float16SparseNormalize Float16UniformFill FloatToFused2BitFakeRowwiseQuantized
        FloatToFused2BitRowwiseQuantized FloatToFused4BitFakeRowwiseQuantized FloatToFused4BitRowwiseQuantized
        FloatToFused8BitRowwiseQuantized FloatToFused8BitRowwiseQuantizedHalfScaleBias
        FloatToFusedRandRowwiseQuantized FloatToHalf FloatToRowwiseQuantized8Bits Floor Free Ftrl
        Fused2BitRowwiseQuantizedToFloat Fused2BitRowwiseQuantizedToHalf Fused4BitRowwiseQuantizedToFloat
        Fused4BitRowwiseQuantizedToHalf Fused8BitRowwiseQuantizedHalfScaleBiasToFloat
        Fused8BitRowwiseQuantizedHalfScaleBiasToHalfFloat Fused8BitRowwiseQuantizedToFloat
        Fused8BitRowwiseQuantizedToHalfFloat FusedRandRowwiseQuantizedToFloat GE GFtrl GRUUnit GRUUnitGradient GT
        Gather GatherByKey GatherFused8BitRowwise GatherPadding GatherRanges GatherRangesToDense GaussianFill Gelu
        GeluGradient GenerateProposals GenerateProposalsCPP GetAllBlobNames GetCursorOffset GetGPUMemoryUsage
        GivenTensorBoolFill GivenTensorByteStringToUInt8Fill GivenTensorDoubleFill GivenTensorFill
        GivenTensorInt16Fill GivenTensorInt64Fill GivenTensorIntFill GivenTensorStringFill Glu GroupNorm
        GroupNormGradient GroupSpatialSoftmax GroupSpatialSoftmaxGradient HSoftmax HSoftmaxGradient HSoftmaxSearch
        HalfFloatToFused8BitRowwiseQuantized HalfFloatToFused8BitRowwiseQuantizedHalfScaleBias HalfToFloat
        HalfToFused2BitFakeRowwiseQuantized HalfToFused2BitRowwiseQuantized HalfToFused4BitFakeRowwiseQuantized
        HalfToFused4BitRowwiseQuantized HardSigmoid HardSigmoidGradient HasElements HasScope HeatmapMaxKeypoint
        Histogram HuffmanTreeHierarchy If Im2Col IncrementPut IndexFreeze IndexGet IndexHash IndexLoad IndexSize
        IndexStore InferenceLSTM InstanceNorm InstanceNormGradient Int8Add Int8AddRelu Int8AveragePool
        Int8AveragePoolRelu Int8BatchMatMul Int8ChannelShuffle Int8Concat Int8Conv Int8ConvPackWeight Int8ConvRelu
        Int8ConvTranspose Int8Dequantize Int8DequantizeRowWise Int8ElementwiseLinear Int8FC Int8FCPackWeight
        Int8FCRelu Int8Flatten Int8Gather Int8GenQuantParams Int8GivenIntTensorFill Int8GivenTensorFill
        Int8GroupNorm Int8LSTMUnit Int8LeakyRelu Int8MaxPool Int8MaxPoolRelu Int8Mul Int8Quantize Int8Relu
        Int8Reshape Int8ResizeNearest Int8RoIAlign Int8Sigmoid Int8Slice Int8Softmax Int8SpatialBN Int8SpatialBNRelu
        Int8Sum Int8SumRelu Int8Tanh Int8Transpose IntIndexCreate IntegralImage IntegralImageGradient IsEmpty
        IsMemberOf IsNaN Iter KeySplit KeyValueToMap L1Distance L1DistanceGradient LC LC1D LC1DGradient LC2D
        LC2DGradient LC3D LC3DGradient LCGradient LE LRN LRNGradient LSTMUnit LSTMUnitGradient LT LabelCrossEntropy
        LabelCrossEntropyGradient LambdaRankNdcg LambdaRankNdcgGradient Lars LastNWindowCollector LayerNorm
        LayerNormGradient LeakyRelu LeakyReluGradient LearningRate LearningRateAdaption LengthsGather
        LengthsIndicesInGradientMeanGradient LengthsIndicesInGradientSumGradient LengthsMax
        LengthsMaxWithMainInputAndForwardOutputGradient LengthsMean LengthsMeanGradient LengthsPad LengthsPartition
        LengthsRangeFill LengthsSplit LengthsSum LengthsSumGradient LengthsTile LengthsToOffsets LengthsToRanges
        LengthsToSegmentIds LengthsToShape LengthsToWeights LengthsTopK LengthsTopKGradient LengthsWeightedSum
        LengthsWeightedSumGradient LengthsWeightedSumWithMainInputGradient Load Log Log1p Log1pGradient LogFatal
        Logit LogitGradient LongIndexCreate LpNorm LpNormGradient LpPool LpPoolGradient MSRAFill MakeTwoClass
        MakeTwoClassGradient MapToKeyValue MarginRankingCriterion MarginRankingCriterionGradient MatMul Max
        MaxGradient MaxPool MaxPool1D MaxPool1DGradient MaxPool2D MaxPool2DGradient MaxPool3D MaxPool3DGradient
        MaxPoolGradient MaxPoolWithIndex MaxPoolWithIndexGradient Mean MeanGradient MergeDenseFeatureTensors
        MergeDim MergeIdLists MergeMultiListFeatureTensors MergeMultiListFeatureTensorsGradient
        MergeMultiMapFeatureTensors MergeMultiMapFeatureTensorsGradient MergeMultiScalarFeatureTensors
        MergeMultiScalarFeatureTensorsGradient MergeSingleListFeatureTensors MergeSingleListFeatureTensorsGradient
        MergeSingleMapFeatureTensors MergeSingleMapFeatureTensorsGradient MergeSingleScalarFeatureTensors
        MergeSingleScalarFeatureTensorsGradient Min MinGradient Mish MishGradient Mod Moments MomentsGradient
        MomentumSGD MomentumSGDUpdate Mul MulGradient MultiClassAccuracy NCCLAllGather NCCLAllreduce NCCLBroadcast
        NCCLReduce NCCLReduceScatter NCHW2NHWC NE NGramFromCategorical NHWC2NCHW NanCheck NegateGradient Negative
        Normalize NormalizeGradient NormalizeL1 NormalizePlanarYUV Not NumpyTile ONNXWhile OneHot Onnxifi Or PRelu
        PReluGradient PSRoIPool PSRoIPoolGradient PackRNNSequence PackRecords PackSegments
        PackedInt8BGRANHWCToNCHWCStylizerPreprocess PadEmptySamples PadImage PadImageGradient PairWiseLoss
        PairWiseLossGradient Partition Percentile Perplexity PiecewiseLinearTransform Pow PrependDim Print Python
        PythonDLPack PythonDLPackGradient PythonGradient QuantDecode QuantDecodeGradient Quantile Quantize
        RMACRegions RMSNorm RMSNormGradient Range RangeFill ReadNextBatch ReadRandomBatch ReceiveTensor Reciprocal
        ReciprocalGradient Recurrent RecurrentGradient RecurrentNetwork RecurrentNetworkBlobFetcher
        RecurrentNetworkGradient RecurrentParamGet RecurrentParamSet Reduce ReduceBackMax ReduceBackMaxGradient
        ReduceBackMean ReduceBackMeanGradient ReduceBackSum ReduceBackSumGradient ReduceFrontMax
        ReduceFrontMaxGradient ReduceFrontMean ReduceFrontMeanGradient ReduceFrontSum ReduceFrontSumGradient
        ReduceFrontWeightedSum ReduceFrontWeightedSumGradient ReduceL1 ReduceL1Gradient ReduceL2 ReduceL2Gradient
        ReduceMax ReduceMaxGradient ReduceMean ReduceMeanGradient ReduceMin ReduceMinGradient ReduceScatter
        ReduceSum ReduceSumGradient ReduceTailSum Relu ReluGradient ReluN ReluNGradient RemoveDataBlocks
        RemovePadding ReplaceNaN ReservoirSampling ResetCounter ResetCursor Reshape ResizeLike ResizeNearest
        ResizeNearest3D ResizeNearest3DGradient ResizeNearestGradient RetrieveCount ReversePackedSegs RmsProp
        RoIAlign RoIAlignGradient RoIAlignRotated RoIAlignRotatedGradient RoIPool RoIPoolF RoIPoolFGradient
        RoIPoolGradient RowMul RowWiseCounter RowWiseSparseAdagrad
        RowWiseSparseAdagradFusedWithSparseLengthsMeanGradient
        RowWiseSparseAdagradFusedWithSparseLengthsMeanGradientApprox
        RowWiseSparseAdagradFusedWithSparseLengthsSumGradient
        RowWiseSparseAdagradFusedWithSparseLengthsSumGradientApprox
        RowWiseSparseAdagradFusedWithSparseLengthsWeightedSumGradient
        RowWiseSparseAdagradFusedWithSparseLengthsWeightedSumGradientApprox RowWiseSparseAdam
        Rowwise8BitQuantizedToFloat RowwiseMax RowwiseMaxGradient Rsqrt RsqrtGradient SafeDequeueBlobs
        SafeEnqueueBlobs SampleAs SampleAsGradient Save Scale ScaleBlobs Scatter ScatterAssign ScatterWeightedSum
        SegmentIdsToLengths SegmentIdsToRanges SegmentOneHot SelectSmoothL1Loss SelectSmoothL1LossGradient
        SelfBinningHistogram Selu SeluGradient SendTensor SequenceMask Shape Sigmoid SigmoidCrossEntropyLoss
        SigmoidCrossEntropyLossGradient SigmoidCrossEntropyWithLogits SigmoidCrossEntropyWithLogitsGradient
        SigmoidFocalLoss SigmoidFocalLossGradient SigmoidGradient Sign Sin SinGradient Sinh SinhGradient
        SinusoidPositionEncoding Size Slice SliceGradient SmartDecaySparseAdam SmoothL1Loss SmoothL1LossGradient
        Snapshot Softmax SoftmaxFocalLoss SoftmaxFocalLossGradient SoftmaxGradient SoftmaxWithLoss
        SoftmaxWithLossGradient Softplus SoftplusGradient Softsign SoftsignGradient SortAndShuffle SortedSegmentMean
        SortedSegmentMeanGradient SortedSegmentRangeLogMeanExp SortedSegmentRangeLogMeanExpGradient
        SortedSegmentRangeLogSumExp SortedSegmentRangeLogSumExpGradient SortedSegmentRangeMax
        SortedSegmentRangeMaxGradient SortedSegmentRangeMean SortedSegmentRangeMeanGradient SortedSegmentRangeSum
        SortedSegmentRangeSumGradient SortedSegmentSum SortedSegmentSumGradient SortedSegmentWeightedSum
        SortedSegmentWeightedSumGradient SpaceToBatch SparseAdadelta SparseAdagrad
        SparseAdagradFusedWithSparseLengthsMeanGradient SparseAdagradFusedWithSparseLengthsMeanGradientApprox
        SparseAdagradFusedWithSparseLengthsSumGradient SparseAdagradFusedWithSparseLengthsSumGradientApprox
        SparseAdagradFusedWithSparseLengthsWeightedSumGradient
        SparseAdagradFusedWithSparseLengthsWeightedSumGradientApprox SparseAdam SparseDropoutWithReplacement
        SparseFtrl SparseItemwiseDropoutWithReplacement SparseLengthsIndicesInGradientMeanGradient
        SparseLengthsIndicesInGradientSumGradient SparseLengthsIndicesInGradientWeightedSumGradient
        SparseLengthsIndicesInGradientWeightedSumWithMainInputGradient SparseLengthsMax SparseLengthsMean
        SparseLengthsMean2BitRowwiseSparse SparseLengthsMean4BitRowwiseSparse SparseLengthsMean8BitRowwiseSparse
        SparseLengthsMean8BitsRowwise SparseLengthsMeanFused2BitRowwise SparseLengthsMeanFused4BitRowwise
        SparseLengthsMeanFused8BitRowwise SparseLengthsMeanGradient SparseLengthsPositionalWeightedSum
        SparseLengthsSum SparseLengthsSum2BitRowwiseSparse SparseLengthsSum4BitRowwiseSparse
        SparseLengthsSum8BitRowwiseSparse SparseLengthsSum8BitsRowwise SparseLengthsSumFused2BitRowwise
        SparseLengthsSumFused4BitRowwise SparseLengthsSumFused8BitRowwise SparseLengthsSumGradient
        SparseLengthsSumSparseLookup SparseLengthsWeightedMean8BitsRowwise SparseLengthsWeightedSum
        SparseLengthsWeightedSum2BitRowwiseSparse SparseLengthsWeightedSum4BitRowwiseSparse
        SparseLengthsWeightedSum8BitRowwiseSparse SparseLengthsWeightedSum8BitsRowwise
        SparseLengthsWeightedSumFused2BitRowwise SparseLengthsWeightedSumFused4BitRowwise
        SparseLengthsWeightedSumFused8BitRowwise SparseLengthsWeightedSumGradient
        SparseLengthsWeightedSumWithMainInputGradient SparseLpRegularizer SparseMomentumSGDUpdate SparseNormalize
        SparseSortedSegmentMean SparseSortedSegmentMeanGradient SparseSortedSegmentSum
        SparseSortedSegmentSumGradient SparseSortedSegmentWeightedSum SparseSortedSegmentWeightedSumGradient
        SparseStorm SparseToDense SparseToDenseMask SparseToDenseMaskGradient SparseUnsortedSegmentMean
        SparseUnsortedSegmentMeanGradient SparseUnsortedSegmentSum SparseUnsortedSegmentSumGradient
        SparseUnsortedSegmentWeightedSum SparseUnsortedSegmentWeightedSumGradient SparseWngrad SpatialBN
        SpatialBNGradient SpatialNarrowAs SpatialNarrowAsGradient SpatialSoftmaxWithLoss
        SpatialSoftmaxWithLossGradient Split SplitByLengths Sqr Sqrt SquareRootDivide SquaredL2Distance
        SquaredL2DistanceGradient Squeeze StatRegistryCreate StatRegistryExport StatRegistryUpdate StdDevPut
        StopGradient StoreAdd StoreGet StoreSet StoreWait Storm StringEndsWith StringEquals StringIndexCreate
        StringJoin StringPrefix StringStartsWith StringSuffix StumpFunc StumpFuncIndex Sub SubGradient Sum
        SumElements SumElementsGradient SumElementsInt SumInt SumReduceLike SumRelu SumSqrElements Summarize
        SwapBestPath Swish SwishGradient TT TTLinearGradient TTSparseLengthsSum TTSparseLengthsSumGradient Tan
        TanGradient Tanh TanhGradient TensorProtosDBInput TensorVectorSize TextFileReaderRead ThresholdedRelu
        ThresholdedReluGradient ThrowChildThreadException ThrowException Tile TileGradient TimerBegin TimerEnd
        TimerGet TimerGetAndEnd TopK TopKGradient Transpose TrimDataset UnPackRecords UniformFill UniformIntFill
        Unique UniqueUniformFill UnpackRNNSequence UnpackSegments UnsafeCoalesce UnsortedSegmentMean
        UnsortedSegmentMeanGradient UnsortedSegmentSum UnsortedSegmentSumGradient UnsortedSegmentWeightedSum
        UnsortedSegmentWeightedSumGradient UpsampleBilinear UpsampleBilinearGradient UpsampleNearest
        UpsampleNearestGradient VariableLengthSequencePadding ViterbiPath WallClockTime WeightScale
        WeightedMultiSampling WeightedSample WeightedSampleDequeueBlobs WeightedSigmoidCrossEntropyWithLogits
        WeightedSigmoidCrossEntropyWithLogitsGradient WeightedSum WeightedSumGradient Where While Wngrad XavierFill
        Xor YellowFin ZeroGradient rnn_internal_accumulate_gradient_input rnn_internal_apply_link""",
}
